//! Evaluates HCL expressions. The `hcl` crate's own evaluator has no `try` and converts no types.

use davit_gocompat::{Data, Map};
use hcl::expr::{
    BinaryOp, BinaryOperator, Conditional, ForExpr, FuncCall, Operation, TemplateExpr, Traversal,
    TraversalOperator, UnaryOperator,
};
use hcl::template::{Directive, Element, Strip};
use hcl::{Expression, Identifier, ObjectKey, Template};

use super::convert::{count, flag, from_count, list, map, number, text};
use super::{Fault, Name, Variables, collections, format, network, scalars};
use crate::limits;

type Evaluated<T = Data> = Result<T, Fault>;

pub(super) fn evaluate(expression: &Expression, variables: &Variables, file: usize) -> Evaluated {
    Evaluator {
        variables,
        file,
        bound: Vec::new(),
    }
    .value(expression)
}

struct Evaluator<'a> {
    variables: &'a Variables,
    file: usize,
    /// The variables of the enclosing `for`s, innermost last.
    bound: Vec<(Identifier, Data)>,
}

impl Evaluator<'_> {
    fn value(&mut self, expression: &Expression) -> Evaluated {
        let depth = &self.variables.depth;
        self.variables.charge(1)?;
        if depth.get() >= limits::HCL_DEPTH {
            return Err(Fault::Fatal(format!(
                "expressions and their variables nest deeper than the limit of {}",
                limits::HCL_DEPTH
            )));
        }
        depth.set(depth.get() + 1);
        let value = self.dispatch(expression);
        depth.set(depth.get() - 1);
        value
    }

    fn dispatch(&mut self, expression: &Expression) -> Evaluated {
        Ok(match expression {
            Expression::Null => Data::Null,
            Expression::Bool(flag) => Data::Bool(*flag),
            Expression::Number(number) => Data::Float(number.as_f64().unwrap_or_default()),
            Expression::String(text) => text.as_str().into(),
            Expression::Array(items) => self.values(items)?.into(),
            Expression::Object(entries) => {
                let mut map = Map::new();
                for (key, value) in entries {
                    let key = match key {
                        ObjectKey::Expression(key) => text(&self.value(key)?)?,
                        other => other.to_string().into(),
                    };
                    map.insert(key, self.value(value)?);
                }
                map.into()
            }
            Expression::TemplateExpr(template) => self.template(template)?,
            Expression::Variable(name)
                if name.as_str() == "local" && self.bound(name).is_none() =>
            {
                self.variables.locals(self.file)?
            }
            Expression::Variable(name) => self.bound(name).ok_or_else(|| {
                Fault::Fatal(format!(
                    "`{}` is unknown; values are `hv.NAME` and locals `local.NAME`",
                    name.as_str()
                ))
            })?,
            Expression::Traversal(traversal) => self.traversal(traversal)?,
            Expression::FuncCall(call) => self.call(call)?,
            Expression::Parenthesis(inner) => self.value(inner)?,
            Expression::Conditional(conditional) => self.conditional(conditional)?,
            Expression::Operation(operation) => match &**operation {
                Operation::Unary(unary) => match (unary.operator, self.value(&unary.expr)?) {
                    (UnaryOperator::Neg, value) => Data::Float(0.0 - number(&value)?),
                    (UnaryOperator::Not, value) => Data::Bool(!flag(&value)?),
                },
                Operation::Binary(binary) => self.binary(binary)?,
            },
            Expression::ForExpr(each) => self.comprehension(each)?,
            _ => {
                return Err(Fault::Fatal(
                    "this kind of expression is not supported".to_owned(),
                ));
            }
        })
    }

    fn values(&mut self, expressions: &[Expression]) -> Evaluated<Vec<Data>> {
        expressions
            .iter()
            .map(|expression| self.value(expression))
            .collect()
    }

    fn bound(&self, name: &str) -> Option<Data> {
        let found = self
            .bound
            .iter()
            .rev()
            .find(|(bound, _)| bound.as_str() == name);
        found.map(|(_, value)| value.clone())
    }

    /// `None` if the expression has a fault that `try` catches.
    fn attempt(&mut self, expression: &Expression) -> Evaluated<Option<Data>> {
        match self.value(expression) {
            Err(Fault::Value(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The key in `.key` or `["key"]`.
    fn key_of(&mut self, step: &TraversalOperator) -> Evaluated<Option<String>> {
        Ok(match step {
            TraversalOperator::GetAttr(name) => Some(name.to_string()),
            TraversalOperator::Index(key) => Some(text(&self.value(key)?)?.to_string()),
            _ => None,
        })
    }

    fn traversal(&mut self, Traversal { expr, operators }: &Traversal) -> Evaluated {
        if let (Expression::Variable(root), [first, rest @ ..]) = (expr, &operators[..])
            && matches!(root.as_str(), "hv" | "local")
            && self.bound(root).is_none()
            && let Some(name) = self.key_of(first)?
        {
            let local_to = (root.as_str() == "local").then_some(self.file);
            let value = self.variables.get(&Name { local_to, name })?;
            return self.follow(value, rest);
        }
        let value = self.value(expr)?;
        self.follow(value, operators)
    }

    fn follow(&mut self, mut value: Data, mut path: &[TraversalOperator]) -> Evaluated {
        while let [step, rest @ ..] = path {
            path = rest;
            value = match step {
                TraversalOperator::GetAttr(name) => index(&value, &name.as_str().into())?,
                TraversalOperator::Index(key) => index(&value, &self.value(key)?)?,
                TraversalOperator::LegacyIndex(key) => index(&value, &Data::Float(*key as f64))?,
                splat => {
                    let is_for_each = |step: &&TraversalOperator| {
                        *splat == TraversalOperator::FullSplat
                            || matches!(step, TraversalOperator::GetAttr(_))
                    };
                    let each;
                    (each, path) = rest.split_at(rest.iter().take_while(is_for_each).count());
                    let items = match value {
                        Data::Null => Vec::new(),
                        Data::List(items) => items.to_vec(),
                        single => vec![single],
                    };
                    let items = items.into_iter().map(|item| self.follow(item, each));
                    items.collect::<Evaluated<Vec<_>>>()?.into()
                }
            };
        }
        Ok(value)
    }

    fn conditional(&mut self, conditional: &Conditional) -> Evaluated {
        let mut branches = [&conditional.true_expr, &conditional.false_expr];
        if !flag(&self.value(&conditional.cond_expr)?)? {
            branches.reverse();
        }
        // Both branches get one type, so a number beside a string becomes a string.
        match self.value(branches[0])? {
            value @ (Data::Bool(_) | Data::Float(_))
                if matches!(self.attempt(branches[1])?, Some(Data::Str(_))) =>
            {
                Ok(Data::Str(text(&value)?))
            }
            value => Ok(value),
        }
    }

    fn binary(&mut self, binary: &BinaryOp) -> Evaluated {
        use BinaryOperator as Op;
        let left = self.value(&binary.lhs_expr)?;
        if matches!(binary.operator, Op::And | Op::Or) {
            let is_decided = flag(&left)? == (binary.operator == Op::Or);
            return Ok(flag(&if is_decided {
                left
            } else {
                self.value(&binary.rhs_expr)?
            })?
            .into());
        }
        let right = self.value(&binary.rhs_expr)?;
        if matches!(binary.operator, Op::Eq | Op::NotEq) {
            return Ok(((left == right) == (binary.operator == Op::Eq)).into());
        }
        let (left, right) = (number(&left)?, number(&right)?);
        Ok(match binary.operator {
            Op::Less => (left < right).into(),
            Op::LessEq => (left <= right).into(),
            Op::Greater => (left > right).into(),
            Op::GreaterEq => (left >= right).into(),
            Op::Plus => (left + right).into(),
            Op::Minus => (left - right).into(),
            Op::Mul => (left * right).into(),
            _ if right == 0.0 => return Err("division by zero".to_owned().into()),
            Op::Div => (left / right).into(),
            _ => (left % right).into(),
        })
    }

    /// Runs `body` for each entry of a list or map, with the loop's variables bound.
    fn for_each(
        &mut self,
        (key_name, value_name): (Option<&Identifier>, &Identifier),
        collection: &Expression,
        mut body: impl FnMut(&mut Self) -> Evaluated<()>,
    ) -> Evaluated<()> {
        let entries: Vec<(Data, Data)> = match self.value(collection)? {
            Data::Map(map) => map
                .iter()
                .map(|(key, value)| (Data::Str(key.clone()), value.clone()))
                .collect(),
            other => (0..)
                .map(from_count)
                .zip(list(&other)?.iter().cloned())
                .collect(),
        };
        let outer = self.bound.len();
        entries.into_iter().try_for_each(|(key, value)| {
            self.variables.charge(1)?;
            self.bound.extend(key_name.map(|name| (name.clone(), key)));
            self.bound.push((value_name.clone(), value));
            let result = body(self);
            self.bound.truncate(outer);
            result
        })
    }

    fn comprehension(&mut self, each: &ForExpr) -> Evaluated {
        let (mut items, mut entries) = (
            Vec::new(),
            std::collections::BTreeMap::<_, Vec<Data>>::new(),
        );
        self.for_each(
            (each.key_var.as_ref(), &each.value_var),
            &each.collection_expr,
            |this| {
                if let Some(condition) = &each.cond_expr
                    && !flag(&this.value(condition)?)?
                {
                    return Ok(());
                }
                let group = match &each.key_expr {
                    Some(key) => entries.entry(text(&this.value(key)?)?).or_default(),
                    None => &mut items,
                };
                if each.key_expr.is_some() && !each.grouping && !group.is_empty() {
                    return Err("two items of this `for` have the same key"
                        .to_owned()
                        .into());
                }
                group.push(this.value(&each.value_expr)?);
                Ok(())
            },
        )?;
        let entry = |(key, mut group): (_, Vec<Data>)| {
            (
                key,
                if each.grouping {
                    group.into()
                } else {
                    group.remove(0)
                },
            )
        };
        Ok(match each.key_expr {
            Some(_) => entries.into_iter().map(entry).collect::<Map>().into(),
            None => items.into(),
        })
    }

    fn call(&mut self, call: &FuncCall) -> Evaluated {
        let name = call.name.to_string();
        match (name.as_str(), &call.args[..]) {
            ("can", [expression]) => return Ok(self.attempt(expression)?.is_some().into()),
            ("try", expressions) => {
                let first = expressions
                    .iter()
                    .find_map(|each| self.attempt(each).transpose());
                return first
                    .unwrap_or_else(|| Err("no argument of `try` has a value".to_owned().into()));
            }
            _ => {}
        }
        let mut args = self.values(&call.args)?;
        if let Some(last) = args.pop_if(|_| call.expand_final) {
            args.extend_from_slice(list(&last)?);
        }
        let families = [
            scalars::call,
            collections::call,
            format::call,
            network::call,
        ];
        match families
            .iter()
            .find_map(|family| family(&name, &args).transpose())
        {
            Some(Ok(value)) => self.variables.weigh(value),
            Some(Err(cause)) => Err(format!("{name}: {cause}").into()),
            None => Err(Fault::Fatal(format!(
                "there is no function `{name}` of {} arguments",
                args.len()
            ))),
        }
    }

    fn template(&mut self, source: &TemplateExpr) -> Evaluated {
        let template =
            Template::from_expr(source).map_err(|_| Fault::Fatal("bad HCL template".to_owned()))?;
        if let (TemplateExpr::QuotedString(_), [Element::Interpolation(only)]) =
            (source, template.elements())
        {
            return self.value(&only.expr);
        }
        let mut output = String::new();
        self.write(&template, [Strip::None; 2], &mut output)?;
        Ok(output.into())
    }

    /// `around` is the markers before and after the template, whose `~` strips blanks from it.
    fn write(
        &mut self,
        template: &Template,
        around: [Strip; 2],
        output: &mut String,
    ) -> Evaluated<()> {
        let elements = template.elements();
        for (index, element) in elements.iter().enumerate() {
            let start = output.len();
            match element {
                Element::Literal(literal) => {
                    let before = index
                        .checked_sub(1)
                        .map_or(around[0], |index| markers(&elements[index])[1]);
                    let after = elements
                        .get(index + 1)
                        .map_or(around[1], |next| markers(next)[0]);
                    output.push_str(stripped(literal, before.strip_end(), after.strip_start()));
                }
                Element::Interpolation(inner) => output.push_str(&text(&self.value(&inner.expr)?)?),
                Element::Directive(directive) => self.directive(directive, output)?,
            }
            self.variables.charge((output.len() - start) / 32)?;
        }
        Ok(())
    }

    fn directive(&mut self, directive: &Directive, output: &mut String) -> Evaluated<()> {
        match directive {
            Directive::If(it) => match (flag(&self.value(&it.cond_expr)?)?, &it.false_template) {
                (true, None) => {
                    self.write(&it.true_template, [it.if_strip, it.endif_strip], output)
                }
                (true, Some(_)) => {
                    self.write(&it.true_template, [it.if_strip, it.else_strip], output)
                }
                (false, Some(other)) => self.write(other, [it.else_strip, it.endif_strip], output),
                (false, None) => Ok(()),
            },
            Directive::For(it) => self.for_each(
                (it.key_var.as_ref(), &it.value_var),
                &it.collection_expr,
                |this| this.write(&it.template, [it.for_strip, it.endfor_strip], output),
            ),
        }
    }
}

/// The first and the last marker of an element.
fn markers(element: &Element) -> [Strip; 2] {
    match element {
        Element::Literal(_) => [Strip::None; 2],
        Element::Interpolation(inner) => [inner.strip; 2],
        Element::Directive(directive) => match &**directive {
            Directive::If(it) => [it.if_strip, it.endif_strip],
            Directive::For(it) => [it.for_strip, it.endfor_strip],
        },
    }
}

/// A `~` strips the blanks of one line only.
fn stripped(mut literal: &str, start: bool, end: bool) -> &str {
    if start {
        let line = literal.split_inclusive('\n').next().unwrap_or("");
        literal = &literal[line.len() - line.trim_start().len()..];
    }
    if end {
        let line = literal.split_inclusive('\n').next_back().unwrap_or("");
        literal = &literal[..literal.len() - line.len() + line.trim_end().len()];
    }
    literal
}

fn index(within: &Data, key: &Data) -> Result<Data, String> {
    if let Some(items) = within.as_list() {
        return items
            .get(count(key)?)
            .cloned()
            .ok_or_else(|| "the index is past the end".to_owned());
    }
    let key = text(key)?;
    map(within)?
        .get(&key)
        .cloned()
        .ok_or_else(|| format!("there is no key `{key}`"))
}
